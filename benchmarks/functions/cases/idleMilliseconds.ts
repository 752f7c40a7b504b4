/** How long ago the last key was pressed. */
export function idleMilliseconds(lastKeyAt: number): number {
  return Math.max(0, Date.now() - lastKeyAt);
}
