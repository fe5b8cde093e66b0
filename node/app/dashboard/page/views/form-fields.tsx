/** The controls of the form for a job, each with its problems beside it. */
import type { ComponentChildren, JSX } from 'preact'
import type { FormField, FormProblem } from '../../../../../protocols/rpc/form.ts'
import { ALTERNATIVES, type Group, type JobForm } from '../job-form.ts'
import { Prose } from '../widgets/panel.tsx'

interface Look {
  label: string
  example?: string
  /** It may put code in backticks. */
  hint?: string
  /** For text of several lines. */
  rows?: number
  isCode?: boolean
}

const LOOKS: Record<FormField, Look> = {
  command: {
    label: 'Command',
    example: 'python3 fit.py data.csv --rate {rate}',
    hint: "It starts in a folder that holds the inputs. `{rate}` becomes a sweep's value.",
    rows: 2,
    isCode: true,
  },
  script: {
    label: 'Script',
    example: '#!/bin/bash\n#SBATCH --time=1:00:00\npython3 fit.py --rate "$PEERBATCH_PARAM_RATE"',
    hint: 'Its batch directives are read. The other fields outrank them.',
    rows: 10,
    isCode: true,
  },
  args: { label: 'Arguments', isCode: true },
  jobFile: {
    label: 'Job file',
    example: 'command: [python3, fit.py]\ninputs: [fit.py, data/]\nresources: { time: 1h }',
    hint: 'YAML or JSON. Add the files that it names to the inputs below. The other fields outrank it.',
    rows: 10,
    isCode: true,
  },
  sweep: {
    label: 'Parameters',
    example: 'rate=0.1,0.01\nseed=1,2,3',
    hint: 'One on each line. Every combination of values is a task. Leave it empty for a single task.',
    rows: 3,
    isCode: true,
  },
  sweepTable: {
    label: 'Table',
    example: 'rate,seed\n0.1,1\n0.01,2',
    hint: "The parameters' names, then a row for each task. You can paste from a spreadsheet.",
    rows: 6,
    isCode: true,
  },
  array: { label: 'Indexes', example: '1-100', hint: 'A task for each index, which `{index}` becomes.', isCode: true },
  name: { label: 'Name' },
  cpus: { label: 'CPUs' },
  memory: { label: 'Memory', example: 'such as 4G' },
  time: { label: 'Time limit', example: 'such as 2h30m' },
  gpus: { label: 'GPUs' },
  sites: { label: 'Sites', example: 'such as lab, hpc' },
  retries: { label: 'Retries' },
  deadline: { label: 'Deadline', example: 'such as 6h' },
  budget: { label: 'Budget in US$' },
  outputs: {
    label: 'Outputs',
    hint: 'A pattern on each line. Without any, every new file comes back.',
    rows: 2,
    isCode: true,
  },
  env: { label: 'Variables', hint: '`NAME=VALUE` on each line.', rows: 2, isCode: true },
  secrets: { label: 'Secrets', hint: 'Names of variables whose values are shown nowhere.', isCode: true },
  modules: { label: 'Modules', example: 'such as gcc/12.2', isCode: true },
  workdir: {
    label: 'Run in a folder at this site',
    hint: 'The job then stays here, and no files travel.',
    isCode: true,
  },
}

export interface OfForm {
  form: JobForm
}

export function Field({ form, name, tool }: OfForm & { name: FormField; tool?: ComponentChildren }): JSX.Element {
  const { label, example, hint, rows, isCode } = LOOKS[name]
  const id = `form-${name}`
  const control = {
    id,
    class: isCode ? 'code' : undefined,
    value: form.entered.fields[name] ?? '',
    placeholder: example,
    autocomplete: 'off',
    autocapitalize: 'off' as const,
    spellcheck: false,
    'aria-invalid': form.problems.some(({ field }) => field === name),
    'aria-describedby': `${id}-problems ${id}-hint`,
    onInput: (event: Event) => form.type(name, (event.target as HTMLInputElement).value),
  }
  return (
    <div class="field">
      <div class="field-head">
        <label for={id}>{label}</label>
        {tool}
      </div>
      {rows ? <textarea {...control} rows={rows} wrap={name === 'command' ? 'soft' : 'off'} /> : <input {...control} />}
      <Problems form={form} name={name} />
      {hint && (
        <small id={`${id}-hint`}>
          <Prose text={hint} />
        </small>
      )}
    </div>
  )
}

export function Problems({ form, name }: OfForm & { name: FormProblem['field'] }): JSX.Element | null {
  const problems = form.problems.filter(({ field }) => field === name)
  if (problems.length === 0) return null
  return (
    <ul id={`form-${name}-problems`} class="problems">
      {problems.map(({ message }) => (
        <li key={message}>
          <Prose text={message} />
        </li>
      ))}
    </ul>
  )
}

/** Chooses one field of a group, and shows it. */
export function Alternatives({ form, group, legend }: OfForm & { group: Group; legend: string }): JSX.Element {
  const chosen = form.entered.chosen[group]
  const isFile = chosen === 'script' || chosen === 'jobFile' || chosen === 'sweepTable'
  const load = isFile && (
    <FileButton label="Load a file" onFiles={([file]) => file && form.load(chosen, file)} isPlain />
  )
  return (
    <>
      <div class="segments" role="radiogroup" aria-label={legend}>
        {ALTERNATIVES[group].map((field) => (
          <label key={field}>
            <input type="radio" name={group} checked={field === chosen} onChange={() => form.choose(group, field)} />
            {LOOKS[field].label}
          </label>
        ))}
      </div>
      <Field key={chosen} form={form} name={chosen} tool={load} />
    </>
  )
}

interface FileButtonProps {
  label: string
  takes?: 'files' | 'folder'
  isPlain?: boolean
  isInvalid?: boolean
  onFiles(files: File[]): void
}

export function FileButton({ label, takes, isPlain, isInvalid, onFiles }: FileButtonProps): JSX.Element {
  const take = (event: Event): void => {
    const input = event.target as HTMLInputElement
    onFiles([...(input.files ?? [])])
    // The same file may be chosen again, once it has been mended.
    input.value = ''
  }
  return (
    <label class={isPlain ? 'file-button plain' : 'file-button button'}>
      {label}…
      <input
        type="file"
        multiple={takes === 'files'}
        {...(takes === 'folder' && { webkitdirectory: true })}
        aria-invalid={isInvalid}
        aria-describedby={isInvalid ? 'form-inputs-problems' : undefined}
        onChange={take}
      />
    </label>
  )
}

export function SecretValues({ form }: OfForm): JSX.Element {
  const typed = form.entered.fields.secrets?.split(/[\s,]+/).filter(Boolean) ?? []
  const enter = (name: string, event: Event): void => {
    form.secrets = { ...form.secrets, [name]: (event.target as HTMLInputElement).value }
    form.enter({}, 'secrets')
  }
  return (
    <>
      {[...new Set([...typed, ...form.secretNames])].map((name) => (
        <label key={name} class="field">
          Value of {name}
          <input
            type="password"
            autocomplete="off"
            value={Object.hasOwn(form.secrets, name) ? form.secrets[name] : ''}
            onInput={(event) => enter(name, event)}
          />
        </label>
      ))}
    </>
  )
}
