const pause = (milliseconds: number) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * A chat bot's echo, sent after a short pause.
 * @throws {RangeError} if the message is blank.
 */
export async function typingReply(message: string): Promise<string> {
  const text = message.trim();
  if (text === "") throw new RangeError("nothing to reply to");
  await pause(Math.min(text.length, 3));
  return `You said: ${text}`;
}
