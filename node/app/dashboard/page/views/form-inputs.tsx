/** The files of the form's job: those that are uploaded, and what is kept of an earlier job. */
import type { JSX } from 'preact'
import { formatSize } from '../../../../../protocols/units.ts'
import { printable } from '../../../wording/text.ts'
import { many, sentence } from '../format.ts'
import type { Earlier, JobForm } from '../job-form.ts'
import { Prose } from '../widgets/panel.tsx'
import { FileButton, type OfForm, Problems } from './form-fields.tsx'
import { describeInput } from './submitted.tsx'

/** A file, or all the files in a folder. */
interface Added {
  name: string
  files: number
  sizeBytes: number
  unsentBytes?: number
  failure?: string
}

const topOf = (path: string): string => path.slice(0, path.indexOf('/') + 1) || path

export function FormInputs({ form }: OfForm): JSX.Element {
  const added = addedTo(form)
  const add = (files: File[]): void => form.addInputs(files)
  const { withoutInputs } = form.entered
  return (
    <>
      <ul class="inputs">
        {form.earlier?.inputs.map((input) => {
          const isReplaced = !input.name.endsWith('/') && added.some(({ name }) => name === input.name)
          const toggle = (): void => form.enter({ withoutInputs: toggled(withoutInputs, input.name) }, 'inputs')
          return (
            !isReplaced && (
              <li key={`kept ${input.name}`}>
                <label class="check">
                  <input type="checkbox" checked={!withoutInputs.includes(input.name)} onChange={toggle} />
                  <bdi>{printable(input.name)}</bdi>
                </label>
                <small>{describeInput(input)}, from the earlier job</small>
              </li>
            )
          )
        })}
        {added.map(({ name, unsentBytes, failure, ...input }) => (
          <li key={name}>
            <bdi>{printable(name)}</bdi>
            {failure ? (
              <small class="bad">
                <Prose text={failure} />
              </small>
            ) : (
              <small role="status">
                {unsentBytes === undefined
                  ? describeInput({ name, ...input })
                  : `uploading ${formatSize(unsentBytes)}…`}
              </small>
            )}
            <button
              type="button"
              class="plain"
              aria-label={`Remove ${name}`}
              onClick={() => form.removeInputs((path) => topOf(path) === name)}
            >
              Remove
            </button>
          </li>
        ))}
      </ul>
      <div class="actions">
        <FileButton
          label="Add files"
          takes="files"
          isInvalid={form.problems.some(({ field }) => field === 'inputs')}
          onFiles={add}
        />
        <FileButton label="Add a folder" takes="folder" onFiles={add} />
        {added.length > 1 && <small>{many(form.entered.uploads.length + form.unsent.size, 'file')}</small>}
      </div>
      <Problems form={form} name="inputs" />
    </>
  )
}

function addedTo({ entered, unsent }: JobForm): Added[] {
  const byName = new Map<string, Added>()
  const count = (path: string, sizeBytes: number): Added => {
    const name = topOf(path)
    const added = byName.get(name) ?? { name, files: 0, sizeBytes: 0 }
    byName.set(name, added)
    added.files++
    added.sizeBytes += sizeBytes
    return added
  }
  for (const { path, sizeBytes } of entered.uploads) count(path, sizeBytes)
  for (const [path, { sizeBytes, failure }] of unsent) {
    const added = count(path, sizeBytes)
    added.unsentBytes = (added.unsentBytes ?? 0) + sizeBytes
    added.failure ??= failure
  }
  return [...byName.values()].sort((a, b) => a.name.localeCompare(b.name))
}

export function KeptSettings({ form, settings }: OfForm & Pick<Earlier, 'settings'>): JSX.Element {
  const { withoutSettings } = form.entered
  return (
    <ul class="kept">
      {settings.map(({ key, name, value }) => (
        <li key={key}>
          <label class="check">
            <input
              type="checkbox"
              checked={!withoutSettings.includes(key)}
              onChange={() => form.enter({ withoutSettings: toggled(withoutSettings, key) })}
            />
            {sentence(name)}
          </label>
          <small>{value}</small>
        </li>
      ))}
    </ul>
  )
}

function toggled(names: string[], name: string): string[] {
  return names.includes(name) ? names.filter((other) => other !== name) : [...names, name]
}
