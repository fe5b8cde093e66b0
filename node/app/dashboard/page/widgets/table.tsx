import type { ComponentChildren, JSX } from 'preact'
import { Name } from './name.tsx'

export interface Column<Row> {
  title: string
  cell(row: Row): ComponentChildren
  /** A `name` heads its row, as does a `title`, which may be long. `text` wraps. `controls` holds buttons. */
  kind?: 'name' | 'title' | 'number' | 'text' | 'bar' | 'controls'
  /** Whether it is left out while no row has anything in it. */
  isOptional?: boolean
  /** Stands in the table's head in place of the title. */
  heading?: ComponentChildren
  sorted?: 'ascending' | 'descending'
}

interface Props<Row> {
  rows: Row[]
  columns: Column<Row>[]
  keyOf(row: Row): string
}

/** On a narrow screen a row's cells flow, each after its column's title. */
export function Table<Row>({ rows, columns, keyOf }: Props<Row>): JSX.Element {
  const shown = columns.filter(({ cell, isOptional }) => !isOptional || rows.some((row) => cell(row)))
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {shown.map(({ title, kind, heading, sorted }, position) => (
              <th key={position} scope="col" class={kind} aria-sort={sorted}>
                {heading ?? title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ title, kind, cell }, position) => (
                <td key={position} class={kind} data-title={title}>
                  {wrapping(cell(row))}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}

/** Plain text may hold a long name, which must not push other columns out of sight. */
function wrapping(content: ComponentChildren): ComponentChildren {
  return typeof content === 'string' && content !== '' ? <Name text={content} /> : content
}
