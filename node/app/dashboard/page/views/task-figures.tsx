/** Where and when a task ran, what it used beside what its job asks for, and its checkpoint. */
import type { JSX } from 'preact'
import type { CheckpointStatus } from '../../../../../protocols/rpc/tasks.ts'
import type { Result, TaskStatus } from '../../../../../protocols/rpc.ts'
import { formatDuration, formatSize } from '../../../../../protocols/units.ts'
import { runTimeOf } from '../../../wording/status.ts'
import { many } from '../format.ts'
import { EVERY_MS, useLive } from '../polling.ts'
import { Time } from '../widgets/events.tsx'
import { Name } from '../widgets/name.tsx'
import { Figure } from '../widgets/panel.tsx'
import { Bar } from '../widgets/states.tsx'

const MIB = 2 ** 20

export function TaskFigures({
  jobId,
  task,
  moves,
  expectedStartAt,
  checkpoint,
}: Result<'task.explain'> & { jobId: string }): JSX.Element {
  const { site, attempts, exitCode, startedAt } = task
  const start = expectedStartAt ?? startedAt
  const none = <span class="quiet">–</span>
  const isMeasured = task.cpuSeconds !== null || task.peakMemoryMiB !== null
  return (
    <>
      <div class="figures">
        <Figure
          label="Site"
          value={site ? <Name text={site} /> : none}
          unit={moves > 0 ? `after ${many(moves, 'move')}` : undefined}
        />
        <Figure label={expectedStartAt ? 'Expected start' : 'Started'} value={start ? <Time at={start} /> : none} />
        <Figure
          label="Time"
          value={runTimeOf(task) ?? none}
          unit={attempts > 1 ? `${task.runSeconds ? 'ended in' : 'in'} attempt ${attempts}` : undefined}
        />
        <Figure label="Exit code" value={exitCode ?? none} />
      </div>
      {(isMeasured || checkpoint) && (
        <div class="figures explained">
          {isMeasured && <Usage jobId={jobId} task={task} />}
          {checkpoint && <Checkpoint {...checkpoint} slices={attempts} />}
        </div>
      )}
    </>
  )
}

function Usage({ jobId, task }: { jobId: string; task: TaskStatus }): JSX.Element {
  const { step, cpuSeconds, runSeconds, peakMemoryMiB } = task
  const usage = useLive('job.usage', { jobId }, EVERY_MS.settled).data?.usage
  const requested = usage?.find((entry) => entry.step === step)?.requested
  const busyCpus = cpuSeconds !== null && runSeconds ? cpuSeconds / runSeconds : undefined
  return (
    <>
      {cpuSeconds !== null && (
        <Figure label="CPU time" value={cpuSeconds < 0.1 ? '< 0.1s' : formatDuration(cpuSeconds)}>
          {requested && busyCpus !== undefined && (
            <>
              <Share used={busyCpus} requested={requested.cpus} />
              <p>
                It kept {busyCpus.toFixed(1)} CPUs busy, and the job asks for {requested.cpus}
              </p>
            </>
          )}
        </Figure>
      )}
      {peakMemoryMiB !== null && (
        <Figure label="Peak memory" value={formatSize(Math.round(peakMemoryMiB * MIB))}>
          {requested?.memoryMiB && <Share used={peakMemoryMiB} requested={requested.memoryMiB} />}
          {requested && (
            <p>The job asks for {requested.memoryMiB ? formatSize(requested.memoryMiB * MIB) : 'no set amount'}</p>
          )}
        </Figure>
      )}
    </>
  )
}

function Share({ used, requested }: { used: number; requested: number }): JSX.Element {
  return <Bar total={Math.max(used, requested)} parts={[{ value: used, tone: 'time' }]} mark={requested} />
}

function Checkpoint({
  savedAt,
  sizeBytes,
  files,
  site,
  attempt,
  slices,
}: CheckpointStatus & { slices: number }): JSX.Element {
  return (
    <Figure
      label="Latest checkpoint"
      value={<Time at={savedAt} />}
      unit={`${formatSize(sizeBytes)} in ${many(files, 'file')}`}
    >
      <p>
        Taken at {site}, in slice {attempt} of {slices}. The next slice goes on from it
      </p>
    </Figure>
  )
}
