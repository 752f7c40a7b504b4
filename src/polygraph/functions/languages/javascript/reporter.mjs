// A reporter for node:test: a line of `[name, passed]` for each test.

export default async function* (events) {
  const names = [];
  for await (const { type, data } of events) {
    if (type === "test:start") names[data.nesting] = data.name;
    if ((type !== "test:pass" && type !== "test:fail") || data.skip || data.todo) continue;
    if (data.details?.type === "suite") continue;
    yield JSON.stringify([[...names.slice(0, data.nesting), data.name].join(" "), type === "test:pass"]) + "\n";
  }
}
