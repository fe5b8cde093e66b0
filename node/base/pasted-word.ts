/** An invite or a token, without the line breaks, quotes and brackets that a mail or a chat puts in and around it. */
export function pastedWord(text: string): string {
  return text.replaceAll(/[\s"'`‘’“”<>\u200b]/g, '')
}
