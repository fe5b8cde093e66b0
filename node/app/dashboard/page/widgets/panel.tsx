import type { ComponentChildren, JSX } from 'preact'

interface PanelProps {
  title: string
  /** Filters or a key, beside the title. */
  tools?: ComponentChildren
  children: ComponentChildren
}

export function Panel({ title, tools, children }: PanelProps): JSX.Element {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {tools}
      </header>
      {children}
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
