/** The three best scores, the highest first. */
export function podiumScores(scores: readonly number[]): number[] {
  return [...scores].sort().reverse().slice(0, 3);
}
