/** How many fields a line of delimited text has. */
function fieldCount(line = "", delimiter = ",") {
  if (delimiter === "") throw new RangeError("the delimiter cannot be empty");
  let fields = 1;
  let at = line.indexOf(delimiter);
  while (at !== -1) {
    fields += 1;
    at = line.indexOf(delimiter, at + delimiter.length);
  }
  return fields;
}

module.exports = { fieldCount };
