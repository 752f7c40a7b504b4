/** Move the first slide to the back, in place, and return the one now in front. */
export function advanceCarousel(slides: string[]): string | undefined {
  slides.push(...slides.splice(0, 1));
  return slides[0];
}
