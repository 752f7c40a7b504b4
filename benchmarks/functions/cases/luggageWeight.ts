interface Bag {
  kilos: number;
  /** One, unless stated. */
  pieces?: number;
}

/** What a party's luggage weighs in all. */
export async function luggageWeight(bags: Bag[]): Promise<number> {
  const weights = await Promise.all(bags.map(async (bag) => bag.kilos * bag.pieces!));
  return weights.reduce((sum, weight) => sum + weight, 0);
}
