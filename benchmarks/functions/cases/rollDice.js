/**
 * The total of a fresh throw.
 * @param {number} dice
 * @param {number} sides
 */
function rollDice(dice, sides) {
  let total = 0;
  for (let thrown = 0; thrown < dice; thrown++) total += 1 + Math.floor(Math.random() * sides);
  return total;
}

module.exports = { rollDice };
