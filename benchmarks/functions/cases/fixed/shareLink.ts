const TITLE_LIMIT = 40;

/** The link behind a Share button, with a long title cut short. */
export function shareLink(title: string): string {
  const short = Array.from(title).slice(0, TITLE_LIMIT).join("");
  return `/share?title=${encodeURIComponent(short)}`;
}
