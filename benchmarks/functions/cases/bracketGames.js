const known = new Map([[1, 0]]);

/**
 * Games in a knockout tournament.
 * @param {number} players
 * @returns {number}
 */
function bracketGames(players) {
  if (!known.has(players)) {
    const half = Math.floor(players / 2);
    known.set(players, 1 + bracketGames(half) + bracketGames(players - half));
  }
  return known.get(players);
}

module.exports = { bracketGames };
