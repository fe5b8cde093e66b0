import type { JSX } from 'preact'
import { printable } from '../../../wording/text.ts'

/** A shorter name is never broken. */
const LONG = 24

/** A name that someone chose. A long one wraps between its parts, as in `a_b.c/d`, and not inside them. */
export function Name({ text }: { text: string }): JSX.Element {
  const shown = printable(text)
  if (shown.length <= LONG) return <bdi>{shown}</bdi>
  return (
    <bdi class="long">
      {shown.split(/(?<=[_./])/).flatMap((part, at) => (at > 0 ? [<wbr key={at} />, part] : part))}
    </bdi>
  )
}
