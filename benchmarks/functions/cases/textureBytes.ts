type Format = "r8" | "rgba8" | "rgba16";

const BYTES_PER_PIXEL: Record<Format, number> = { r8: 1, rgba8: 4, rgba16: 8 };

/** The size of the pool block that holds a texture. Blocks come in powers of two. */
export function textureBytes(width: number, height: number, format: Format): number {
  const needed = width * height * BYTES_PER_PIXEL[format];
  let block = 256;
  while (block < needed) block <<= 1;
  return block;
}
