/** What a job was given to run. */
import type { JSX } from 'preact'
import type { InputSummary } from '../../../../../protocols/rpc/results.ts'
import type { Result } from '../../../../../protocols/rpc.ts'
import { formatSize } from '../../../../../protocols/units.ts'
import { lineOfWords } from '../../../../documents/forms/command-line.ts'
import { printable } from '../../../wording/text.ts'
import { linkHere, type Query } from '../address.ts'
import { useAnswer } from '../asking-once.ts'
import { many, sentence, shortened, whole } from '../format.ts'
import { Awaited, Panel } from '../widgets/panel.tsx'

type Submission = Result<'job.submitted'>

/** More would make the page slow to lay out. */
const CHARACTERS_SHOWN = { ofText: 200_000, ofValue: 1_000 }

export function describeInput({ name, files, sizeBytes }: InputSummary): string {
  if (name.endsWith('/')) return `${many(files, 'file')}, ${formatSize(sizeBytes)}`
  return files === 0 ? 'a link' : formatSize(sizeBytes)
}

export function Submitted({ jobId, query: { step } }: { jobId: string; query: Query }): JSX.Element {
  const answer = useAnswer((session, signal) => session.call('job.submitted', { jobId, step }, signal), step ?? '')
  if (!answer.data) return <Awaited live={answer} />
  const { command, script, args, settings, variables, inputs, omittedInputs } = answer.data
  const facts = [...(args.length > 0 ? [{ name: 'Arguments', value: lineOfWords(args) }] : []), ...settings]
  return (
    <>
      <Panel title={command ? 'Command' : 'Script'} tools={<StepChoice {...answer.data} />}>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it. */}
        <pre class="log" tabIndex={0}>
          {shortened(command ? lineOfWords(command) : (script ?? ''), CHARACTERS_SHOWN.ofText)}
        </pre>
      </Panel>
      <Panel title="Settings">
        <dl class="facts">
          {facts.map(({ name, value }) => (
            <div key={name}>
              <dt>{sentence(name)}</dt>
              <dd>{value.split('\n').map(printable).join('\n')}</dd>
            </div>
          ))}
        </dl>
      </Panel>
      {inputs.length > 0 && (
        <Panel title="Inputs">
          <dl class="facts named">
            {inputs.map((input) => (
              <div key={input.name}>
                <dt>
                  <bdi>{printable(input.name)}</bdi>
                </dt>
                <dd class="quiet">{describeInput(input)}</dd>
              </div>
            ))}
          </dl>
          {omittedInputs > 0 && <footer>And {whole(omittedInputs)} more.</footer>}
        </Panel>
      )}
      <Variables variables={variables} />
    </>
  )
}

function StepChoice({ steps, step }: Submission): JSX.Element | null {
  if (step === null) return null
  const choose = (event: Event): void => {
    location.hash = linkHere({ step: (event.target as HTMLSelectElement).value })
  }
  return (
    <label class="choice">
      of step
      <select value={step} onChange={choose}>
        {steps.map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </label>
  )
}

function Variables({ variables }: Pick<Submission, 'variables'>): JSX.Element | null {
  const entries = Object.entries(variables)
  if (entries.length === 0) return null
  const areWithheld = entries.some(([, value]) => value === null)
  return (
    <details class="panel">
      <summary>{many(entries.length, 'variable')}</summary>
      {areWithheld ? (
        <div class="body">
          <p class="id">{Object.keys(variables).join(', ')}</p>
          <p class="quiet">A batch script may get the variables of its user’s shell, so their values are not shown.</p>
        </div>
      ) : (
        <dl class="facts named">
          {entries.map(([name, value]) => (
            <div key={name}>
              <dt>{name}</dt>
              <dd class="id">{printable(shortened(value ?? '', CHARACTERS_SHOWN.ofValue))}</dd>
            </div>
          ))}
        </dl>
      )}
    </details>
  )
}
