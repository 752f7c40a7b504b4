/**
 * An IPv4 address as an unsigned number, for sorting.
 * @param {string} address
 */
function addressNumber(address) {
  const octets = address.split(".");
  if (octets.length !== 4 || !octets.every((octet) => /^\d{1,3}$/.test(octet) && Number(octet) < 256)) {
    throw new TypeError(`not an IPv4 address: ${address}`);
  }
  return octets.reduce((number, octet) => number * 256 + Number(octet), 0);
}

exports.addressNumber = addressNumber;
