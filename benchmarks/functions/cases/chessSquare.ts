/** The index of a square such as e4, counting from a1. */
export function chessSquare(name: string): number {
  if (!/^[a-h][1-8]$/.test(name)) throw new TypeError(`not a square: ${name}`);
  return (Number(name[1]) - 1) * 8 + "abcdefgh".indexOf(name[0]);
}
