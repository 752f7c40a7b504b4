const ATTRIBUTES = ["Path=/", "SameSite=Lax"];

/**
 * The value of a Set-Cookie header. Browsers accept a __Host- cookie only if it is marked Secure.
 * @param {string} name
 * @param {string} value
 */
export function cookieHeader(name, value) {
  const attributes = name.startsWith("__Host-") ? [...ATTRIBUTES, "Secure"] : ATTRIBUTES;
  return [`${name}=${value}`, ...attributes].join("; ");
}
