/** The generated parts of the pages on the job spec, site.yaml and JSON-RPC. */
import { FileFields } from '../../../node/documents/job-file.ts'
import { StepFields } from '../../../protocols/job-fields.ts'
import { JobStatus, METHODS } from '../../../protocols/rpc.ts'
import { SiteConfig } from '../../../protocols/site-config.ts'
import { asWritten, type Field, fieldList, fieldsOf, objectsIn } from './fields.ts'
import { code, requireDescription, sentence } from './markdown.ts'

/** People write paths here, or nothing. The objects that these may also hold are made by `submit`. */
const MADE_BY_SUBMIT = ['inputs', 'shared', 'software', 'image', 'batchScript']

export function jobFields(): string[] {
  return fieldList(fieldsOf(asWritten(FileFields.extend({ needs: StepFields.shape.needs }))), MADE_BY_SUBMIT)
}

/** A key that has keys of its own gets a heading. */
export function siteKeys(): string[] {
  const keys = fieldsOf(asWritten(SiteConfig))
  const isSection = ({ schema }: Field): boolean => objectsIn(schema).length > 0
  const sections = keys.filter(isSection).flatMap(({ name, schema }) => {
    const list = name === 'runners' ? runnerKeys(schema) : fieldList(fieldsOf(schema), ['resources', 'placement'])
    return ['', `## ${name}`, '', sentence(name, schema.description), '', ...list]
  })
  return [...fieldList(keys.filter((key) => !isSection(key))), ...sections]
}

/** Each key stands once, under all the kinds of runner that have it. */
function runnerKeys(runners: Field['schema']): string[] {
  const kindsByKey = new Map<string, string[]>()
  for (const runner of objectsIn(runners)) {
    const [kind] = fieldsOf(runner).filter(({ name }) => name === 'kind')
    for (const field of fieldsOf(runner).filter(({ name }) => name !== 'kind')) {
      const lines = fieldList([field]).join('\n')
      kindsByKey.set(lines, [...(kindsByKey.get(lines) ?? []), code(kind.schema.const)])
    }
  }
  const keysByKinds = new Map<string, string[]>()
  for (const [lines, kinds] of kindsByKey) {
    const title = `For the \`kind\` ${new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(kinds)}:`
    keysByKinds.set(title, [...(keysByKinds.get(title) ?? []), lines])
  }
  return [...keysByKinds].flatMap(([title, keys]) => ['', title, '', ...keys]).slice(1)
}

/** The descriptions of parameters and results are left to `rpc.discover`. */
export function methods(): string[] {
  return Object.entries(METHODS).map(([name, { summary, access, params, result }]) => {
    const parameters = fieldsOf(asWritten(params)).map((field) => {
      requireDescription(`${name}'s ${field.name}`, field.schema.description)
      return field.required ? field.name : `${field.name}?`
    })
    const owner = access === 'owner' ? ' (owner)' : ''
    const returned = resultOf(name, fieldsOf(asWritten(result)))
    return `- ${code(`${name}(${parameters.join(', ')})`)}${owner}: ${sentence(name, summary)}${returned}`
  })
}

/** Several methods return a job's status, whose fields are listed once, at `job.get`. */
function resultOf(method: string, fields: Field[]): string {
  const status = Object.keys(JobStatus.shape)
  const names = fields.map(({ name }) => name)
  const hasStatus = method !== 'job.get' && status.every((name) => names.includes(name))
  const shown = hasStatus ? ['...status', ...names.filter((name) => !status.includes(name))] : names
  return shown.length > 0 ? ` Returns ${code(`{${shown.join(', ')}}`)}.` : ''
}
