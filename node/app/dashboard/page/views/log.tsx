/** A log that follows its task, unless the reader has scrolled up. */
import type { JSX } from 'preact'
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks'
import type { State } from '../../../../../protocols/rpc.ts'
import { asShown, readOn, UNREAD, type WhichLog } from '../log-tail.ts'
import { EVERY_MS, useRepeated } from '../polling.ts'
import { Awaited, Empty, Notice } from '../widgets/panel.tsx'

const AT_END_WITHIN_PIXELS = 24

/** Give it a new key with each other log. It reads at once when the task's state changes. */
export function Log({ which, state }: { which: WhichLog; state: State }): JSX.Element {
  const read = useRef(UNREAD)
  const live = useRepeated(
    async (session, signal) => {
      read.current = await readOn(read.current, (offset) => session.call('task.logs', { ...which, offset }, signal))
      return read.current
    },
    state,
    state === 'running' ? EVERY_MS.moving : EVERY_MS.settled,
  )
  const text = useMemo(() => asShown(live.data?.text ?? ''), [live.data?.text])

  const box = useRef<HTMLPreElement>(null)
  const follows = useRef(true)
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo(0, box.current.scrollHeight)
  }, [text])
  const onScroll = (): void => {
    const { scrollHeight, scrollTop, clientHeight } = box.current as HTMLPreElement
    follows.current = scrollHeight - scrollTop - clientHeight < AT_END_WITHIN_PIXELS
  }

  if (!live.data) return <Awaited live={live} />
  const { attempt, ended, notice, isCut } = live.data
  const silence = attempt === 0 ? (ended ? 'The task never started.' : 'The task has not started yet.') : undefined
  return (
    <>
      {notice && <Notice tone="warning" text={notice} />}
      {text === '' ? (
        !notice && (
          <Empty>{silence ?? `Nothing ${ended ? 'was' : 'has been'} written to ${which.log ?? 'stdout'}.`}</Empty>
        )
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it.
        <pre ref={box} class="log" role="log" aria-live="off" tabIndex={0} onScroll={onScroll}>
          {text}
        </pre>
      )}
      {isCut && (
        <footer>
          This is the end of a longer log. For the rest: <code>{commandFor(which, attempt)}</code>
        </footer>
      )}
    </>
  )
}

function commandFor({ jobId, step, round, index, log }: WhichLog, attempt: number): string {
  const flags = [step && `--step ${step}`, round && `--round ${round}`, `--task ${index}`, `--attempt ${attempt}`]
  return ['peerbatch logs', jobId, ...flags, log === 'stderr' && '--stderr'].filter(Boolean).join(' ')
}
