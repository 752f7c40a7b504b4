const EARTH_RADIUS_KM = 6371;
const radians = (degrees) => (degrees * Math.PI) / 180;

/**
 * Great-circle distance between two places.
 *
 * pre: Math.abs(fromLat) <= 80 && Math.abs(toLat) <= 80
 * pre: Math.abs(fromLon) <= 180 && Math.abs(toLon) <= 180
 * @param {number} fromLat
 * @param {number} fromLon
 * @param {number} toLat
 * @param {number} toLon
 */
export function flightKilometres(fromLat, fromLon, toLat, toLon) {
  const [a, b] = [radians(fromLat), radians(toLat)];
  const cosine = Math.sin(a) * Math.sin(b) + Math.cos(a) * Math.cos(b) * Math.cos(radians(toLon - fromLon));
  return EARTH_RADIUS_KM * Math.acos(Math.min(1, Math.max(-1, cosine)));
}
