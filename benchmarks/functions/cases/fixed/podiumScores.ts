/** The three best scores, the highest first. */
export function podiumScores(scores: readonly number[]): number[] {
  return [...scores].sort((a, b) => b - a).slice(0, 3);
}
