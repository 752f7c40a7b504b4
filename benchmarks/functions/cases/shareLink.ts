const TITLE_LIMIT = 40;

/** The link behind a Share button, with a long title cut short. */
export function shareLink(title: string): string {
  const short = title.slice(0, TITLE_LIMIT);
  return `/share?title=${encodeURIComponent(short)}`;
}
