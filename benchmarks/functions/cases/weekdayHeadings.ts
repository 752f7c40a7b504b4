export enum Direction {
  LeftToRight,
  RightToLeft,
}

const DAYS = ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"];

/** The top row of a calendar. */
export function weekdayHeadings(direction: Direction): string {
  const days = direction === Direction.RightToLeft ? DAYS.reverse() : DAYS;
  return days.join(" ");
}
