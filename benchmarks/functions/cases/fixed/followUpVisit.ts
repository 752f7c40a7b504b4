/** The date of a check-up in the month after a visit, on the same day if that month has it. */
export function followUpVisit(visit: Date): Date {
  const next = new Date(visit.getTime());
  next.setUTCMonth(next.getUTCMonth() + 1);
  if (next.getUTCDate() !== visit.getUTCDate()) next.setUTCDate(0);
  return next;
}
