function escapeRegExp(literal) {
  return literal.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

/**
 * Put brackets round each place where the search term occurs, in any case.
 * @param {string} text
 * @param {string} term
 */
export function highlightTerm(text, term) {
  return text.replace(new RegExp(escapeRegExp(term), "gi"), (found) => `[${found}]`);
}
