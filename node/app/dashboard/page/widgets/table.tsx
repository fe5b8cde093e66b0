import type { ComponentChildren, JSX } from 'preact'

export interface Column<Row> {
  title: string
  cell(row: Row): ComponentChildren
  /** A `name` heads its row, as does a `title`, which may be long. `text` wraps. */
  kind?: 'name' | 'title' | 'number' | 'text' | 'bar'
  /** Whether it is left out while no row has anything in it. */
  isOptional?: boolean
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
            {shown.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {shown.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}
