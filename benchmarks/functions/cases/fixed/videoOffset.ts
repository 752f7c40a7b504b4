/** Seconds into a video that a fragment such as #t=1m30s points to. Any other fragment means the start. */
export function videoOffset(fragment: string): number {
  const parts = /^#t=(\d{1,3})m(?:(\d{1,2})s)?$/.exec(fragment);
  if (parts === null) return 0;
  const [, minutes, seconds = "0"] = parts;
  return Number(minutes) * 60 + Number(seconds);
}
