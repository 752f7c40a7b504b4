// What the current call did besides returning. Kept apart from its errors, which the user's code may swallow.

export const effects = {
  /** It read the clock, randomness or a file. */
  varies: false,
  /** `{ why, flag }` of the first thing that the hook blocked. */
  blocked: null,
  /** The call of `process.exit`, as text. */
  exited: null,

  reset() {
    this.varies = false;
    this.blocked = this.exited = null;
  },
};

/** Have `before(args)` run ahead of each named function of `owner`. */
export function intercept(owner, names, before) {
  for (const name of names) {
    const original = owner?.[name];
    if (typeof original !== "function") continue;
    const value = new Proxy(original, {
      apply: (target, self, args) => (before(args, name), Reflect.apply(target, self, args)),
      construct: (target, args, made) => (before(args, name), Reflect.construct(target, args, made)),
    });
    if (Object.getOwnPropertyDescriptor(owner, name)?.configurable === false) continue;
    Object.defineProperty(owner, name, { value, writable: true, configurable: true, enumerable: owner !== globalThis });
  }
}
