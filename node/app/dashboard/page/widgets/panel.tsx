/** The panels of a view, and what they say beside their data or in place of it. */
import type { ComponentChildren, JSX } from 'preact'
import { printable } from '../../../wording/text.ts'
import type { Live } from '../polling.ts'

interface PanelProps {
  title: string
  /** Filters or a key, beside the title. */
  tools?: ComponentChildren
  /** How to read it, below its content. */
  note?: ComponentChildren
  children: ComponentChildren
}

export function Panel({ title, tools, note, children }: PanelProps): JSX.Element {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
      {note && <footer>{note}</footer>}
    </section>
  )
}

interface FigureProps {
  label: string
  value: ComponentChildren
  unit?: string
  children?: ComponentChildren
}

/** One of the few large numbers at the top of a view. */
export function Figure({ label, value, unit, children }: FigureProps): JSX.Element {
  return (
    <section class="figure" aria-label={label}>
      <h2>{label}</h2>
      <p class="value">
        {value} {unit && <small>{unit}</small>}
      </p>
      {children}
    </section>
  )
}

interface NoticeProps {
  /** One that is `late` floats over the view, so that nothing moves as it comes and goes. */
  tone: 'plain' | 'warning' | 'bad' | 'late'
  label?: string
  text: string
}

export function Notice({ tone, label, text }: NoticeProps): JSX.Element {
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
