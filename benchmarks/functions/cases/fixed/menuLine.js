const COLUMNS = 36;

/**
 * A dish and its price, joined by a row of dots.
 * @param {string} dish
 * @param {string} price
 * @returns {string}
 */
function menuLine(dish, price) {
  const dots = ".".repeat(Math.max(0, COLUMNS - dish.length - price.length));
  return dish + dots + price;
}

module.exports = { menuLine };
