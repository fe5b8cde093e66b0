import { expect, test } from 'vitest'
import { asShown, KEPT_CHARACTERS, readOn, UNREAD } from '../../../../node/app/dashboard/page/log-tail.ts'

function logOf(whole: string, attempt = 1, pageLength = 4) {
  return async (offset: number) => {
    const text = whole.slice(offset, offset + pageLength)
    const nextOffset = offset + text.length
    return { text, attempt, nextOffset, more: nextOffset < whole.length, ended: false, notice: null }
  }
}

test('a log is read on from where it was left, and afresh for a new attempt', async () => {
  const first = await readOn(UNREAD, logOf('one, two'))
  const second = await readOn(first, logOf('--------, three'))
  expect(second).toMatchObject({ text: 'one, two, three', isCut: false })
  expect(await readOn(second, logOf('again', 2))).toMatchObject({ text: 'again', attempt: 2 })
})

test('of a long log only the end is kept', async () => {
  const whole = `${'x'.repeat(3 * KEPT_CHARACTERS)}the end`
  const tail = await readOn(UNREAD, logOf(whole, 1, 70_000))
  expect(tail).toMatchObject({ text: whole.slice(-KEPT_CHARACTERS), isCut: true })
})

test('colours and the earlier drawings of a progress bar are left out, and Windows line ends are not lost', () => {
  expect(asShown('\x1b[1;31merror\x1b[0m\r\n10%\r50%\r100%\n\ndone')).toBe('error\n100%\n\ndone')
})

test.each([
  ['`tput sgr0`', 'text\x1b(B\x1b[m'],
  ['a colour with colons', '\x1b[38:5:1mtext'],
  ["a window's title", '\x1b]0;make\x07text'],
  ["a compiler's link", '\x1b]8;;https://example.org\x1b\\text\x1b]8;;\x1b\\'],
])('so are the codes of %s', (_, log) => {
  expect(asShown(log)).toBe('text')
})
