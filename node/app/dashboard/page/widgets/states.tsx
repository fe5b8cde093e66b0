/** States as words, and shares as bars. Colour only ever repeats what a word says. */

import type { JSX } from 'preact'
import type { State } from '../../../../../protocols/rpc.ts'
import { STATES_DONE_FIRST } from '../../../wording/status.ts'
import { whole } from '../format.ts'

export function stateNamed(name: string | undefined): State | undefined {
  return STATES_DONE_FIRST.find((state) => state === name)
}

/** A badge for anything else, such as a link, takes the colour of a task's `state` and gives its own `label`. */
export function Badge({ state, label = state }: { state: State; label?: string }): JSX.Element {
  return <span class={`badge ${state}`}>{label}</span>
}

interface BarProps {
  total: number
  parts: { value: number; tone: string }[]
  /** Where a limit lies that the parts may pass. */
  mark?: number
}

export function Bar({ total, parts, mark }: BarProps): JSX.Element {
  const share = (value: number): string => `${(100 * value) / total}%`
  return (
    <span class="meter" aria-hidden="true">
      {parts.map(({ value, tone }) => value > 0 && <i key={tone} class={tone} style={{ width: share(value) }} />)}
      {mark !== undefined && <b style={{ left: share(mark) }} />}
    </span>
  )
}

type Counts = Record<State, number>

export function CountsBar({ counts }: { counts: Counts }): JSX.Element {
  const parts = STATES_DONE_FIRST.map((state) => ({ value: counts[state], tone: state }))
  return <Bar total={parts.reduce((sum, { value }) => sum + value, 0)} parts={parts} />
}

export function CountsKey({ counts }: { counts: Counts }): JSX.Element {
  return (
    <p class="key">
      {STATES_DONE_FIRST.filter((state) => counts[state] > 0).map((state) => (
        <Badge key={state} state={state} label={`${whole(counts[state])} ${state}`} />
      ))}
    </p>
  )
}

/** For a table's cell. */
export function Progress({ counts, taskCount }: { counts: Counts; taskCount: number }): JSX.Element {
  return (
    <span class="progress">
      <CountsBar counts={counts} />
      <span>
        {whole(counts.succeeded)} <span class="quiet">/ {whole(taskCount)}</span>
        {counts.failed > 0 && <span class="bad"> · {whole(counts.failed)} failed</span>}
      </span>
    </span>
  )
}
