/** From a form's draft and its files to a canonical spec. */
import { isDeepStrictEqual } from 'node:util'
import type { SpecInput } from '../../../protocols/job-fields.ts'
import type { JobSpec } from '../../../protocols/job-spec.ts'
import { namesIn } from '../../../protocols/placeholders.ts'
import type { Upload } from '../../../protocols/rpc/form.ts'
import type { AddressRequest, SubmittedSpec } from '../../../protocols/submitted-spec.ts'
import { EMPTY_SHA256 } from '../../../protocols/tree.ts'
import { withTimeLimit } from '../../base/time-limit.ts'
import { listInputsAmong, namesAddress } from '../drafts/input-listing.ts'
import type { InputRequest, JobDraft } from '../drafts/job-draft.ts'
import { shorten } from '../issues.ts'
import { isPlainWord } from './command-line.ts'
import type { FormDraft } from './form-draft.ts'
import { refusalOf } from './problems.ts'
import { UPLOAD_FOLDER, UploadedFiles } from './uploaded-files.ts'

const MATCHING_MS = 2_000

/** The inputs that are kept of an earlier job, and the tasks that they were for. */
export type KeptInputs = Pick<JobSpec, 'inputs' | 'array' | 'sweep'>

/** Throws FormError, or an InputError whose lines start with their places. */
export function specOf(
  { draft, addsShell }: FormDraft,
  uploads: Upload[],
  kept: KeptInputs = { inputs: [] },
): SubmittedSpec {
  takePackedSoftware(draft)
  const bare = draft.toSpec([])
  if (addsShell) refuseValuesAsShellText(bare)

  const earlier = new Map(kept.inputs.map((input) => [input.path, input]))
  const hasSameTasks = kept.array === bare.array && isDeepStrictEqual(kept.sweep, bare.sweep)
  const replaced = new Set(uploads.map(({ path }) => path))
  const files: SpecInput[] = [
    ...kept.inputs.flatMap(({ pattern: _pattern, indexes, ...input }) =>
      replaced.has(input.path) ? [] : { ...input, ...(indexes && hasSameTasks && { indexes }) },
    ),
    ...uploads.map((upload) => ({ ...upload, ...(earlier.get(upload.path)?.shared && { shared: true }) })),
  ]
  const available = new UploadedFiles(files)
  const site = available.siteFolderAmong()
  if (site)
    throw refusalOf('inputs', `${site} is a site's folder, whose keys must not travel: add the inputs without it`)

  // A file that only some tasks got is asked for by its pattern again, so that a new task which lacks its own is refused.
  const patterns = new Set(kept.inputs.flatMap(({ pattern }) => pattern ?? []))
  const requests = [...draft.inputs, ...[...patterns].map(requestFor)]
  const named =
    requests.length === 0
      ? []
      : withTimeLimit(
          MATCHING_MS,
          () => listInputsAmong(available, requests, bare),
          () =>
            refusalOf(
              'inputs',
              "the patterns in the job's inputs take too long to match: simplify them, or use `peerbatch submit`",
            ),
        )
  const rest = files.filter(({ path }) => !available.named.has(path) && !earlier.get(path)?.pattern)
  const inputs = [...named, ...listInputsAmong(available, rest.map(requestFor), bare)].map(
    ({ request, source: _source, sha256 = EMPTY_SHA256, pattern, ...entry }) => ({
      request,
      file: { ...entry, sha256, ...(pattern && { pattern }), ...(request.shared && { shared: true }) },
    }),
  )
  return { spec: draft.toSpec(inputs), addresses: draft.inputs.filter(namesAddress).map(addressOf) }
}

function requestFor(entry: InputRequest['entry']): InputRequest {
  return { entry, folder: UPLOAD_FOLDER, place: () => 'inputs' }
}

function addressOf({ entry, step, shared, place }: InputRequest): AddressRequest {
  return { address: String(entry), step, shared, place: place() }
}

/** A path stays as it is written, and the spec's schema then says that only submit can pack it. */
function takePackedSoftware(draft: JobDraft): void {
  for (const request of draft.software) {
    const software = request.software?.value
    const written = {
      software: software?.every((entry) => entry === 'none') ? [] : software,
      image: request.image?.value,
    }
    draft.setSoftware(request, written as Pick<JobSpec, 'software' | 'image'>)
  }
}

/** Whoever writes `sh -c` knows that a value becomes shell text. Here the form wrote it for them. */
function refuseValuesAsShellText({ command = [], sweep = {} }: JobSpec): void {
  for (const name of new Set(command.flatMap(namesIn))) {
    const values = Array.isArray(sweep)
      ? sweep.flatMap((row) => row[name] ?? [])
      : Object.hasOwn(sweep, name)
        ? sweep[name]
        : []
    const odd = values?.find((value) => typeof value === 'string' && !isPlainWord(value))
    if (odd === undefined) continue
    throw refusalOf(
      'command',
      `a shell runs this line, and would misread the value "${shorten(odd, 60)}" in {${name}}: ` +
        `write "$PEERBATCH_PARAM_${name.toUpperCase()}" in its place`,
    )
  }
}
