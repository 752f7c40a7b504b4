/** The area of a circle. An unknown radius, given as NaN, has an unknown area. */
export function circleArea(radius: number): number {
  return Math.PI * radius * radius;
}
