/** Links that change the present view's query: filters, and the pages of a list. */
import type { JSX } from 'preact'
import { linkHere, type Query } from '../address.ts'

interface ChoicesProps {
  label: string
  /** The key in the query. */
  name: string
  chosen: string | undefined
  /** The one without a value is the default. */
  choices: { value?: string; label: string; count?: string }[]
}

export function Choices({ label, name, chosen, choices }: ChoicesProps): JSX.Element {
  return (
    <nav class="choices" aria-label={label}>
      {choices.map(({ value, label, count }) => (
        <a key={label} href={linkHere({ [name]: value, pages: undefined })} aria-current={value === chosen}>
          {label} {count && <small>{count}</small>}
        </a>
      ))}
    </nav>
  )
}

/** Cursors only lead forward, so the query keeps those of all the pages so far. */
function cursorsOf({ pages }: Query): string[] {
  return pages?.split('-') ?? []
}

export function cursorOf(query: Query): string | undefined {
  return cursorsOf(query).at(-1)
}

export function Pager({ query, nextCursor }: { query: Query; nextCursor: string | null }): JSX.Element | null {
  const cursors = cursorsOf(query)
  if (cursors.length === 0 && nextCursor === null) return null
  const to = (pages: string[]): string => linkHere({ pages: pages.join('-') })
  return (
    <nav class="pager" aria-label="Pages">
      <a href={cursors.length > 0 ? to(cursors.slice(0, -1)) : undefined}>Previous</a>
      <span class="quiet">Page {cursors.length + 1}</span>
      <a href={nextCursor === null ? undefined : to([...cursors, nextCursor])}>Next</a>
    </nav>
  )
}
