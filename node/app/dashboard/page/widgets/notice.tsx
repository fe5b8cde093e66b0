/** What a view says beside its data, or in place of it. */
import type { ComponentChildren, JSX } from 'preact'
import { printable } from '../../../wording/text.ts'
import type { Live } from '../polling.ts'

interface Props {
  tone: 'plain' | 'warning' | 'bad'
  label?: string
  text: string
}

export function Notice({ tone, label, text }: Props): JSX.Element {
  return (
    <p class={`notice ${tone}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {label && <strong>{label}</strong>}
      <span>
        <Prose text={text} />
      </span>
    </p>
  )
}

/** A message of the node, which puts commands in backticks. */
export function Prose({ text }: { text: string }): JSX.Element {
  const pieces = printable(text).split(/`([^`]+)`/)
  return <>{pieces.map((piece, at) => (at % 2 === 0 ? piece : <code key={at}>{piece}</code>))}</>
}

export function Empty({ children }: { children: ComponentChildren }): JSX.Element {
  return <p class="empty">{children}</p>
}

/** Stands in for an answer that has not come. */
export function Awaited({ live }: { live: Live<unknown> }): JSX.Element {
  return live.refusal ? <Notice tone="bad" text={live.refusal} /> : <p class="empty loading">Loading…</p>
}
