/** EC2's query protocol: a form with dotted names comes in, and XML goes out. */
import { randomUUID } from 'node:crypto'

const NAMESPACE = 'http://ec2.amazonaws.com/doc/2016-11-15/'

export class Ec2Error extends Error {
  readonly code: string
  readonly status: number

  constructor(code: string, message: string, status = 400) {
    super(message)
    this.code = code
    this.status = status
  }
}

/** A request's parameters, or those under one name. Lists count from 1: `Filter.1.Value.2`. */
export class Query {
  readonly #form: URLSearchParams
  readonly #prefix: string

  constructor(form: URLSearchParams, prefix = '') {
    this.#form = form
    this.#prefix = prefix
  }

  text(name: string): string | undefined {
    return this.#form.get(this.#prefix + name) ?? undefined
  }

  required(name: string): string {
    const text = this.text(name)
    if (text) return text
    throw new Ec2Error('MissingParameter', `The request must contain the parameter ${name}`)
  }

  integer(name: string, least: number, most: number): number {
    const value = Number(this.required(name))
    if (Number.isInteger(value) && value >= least && value <= most) return value
    throw new Ec2Error('InvalidParameterValue', `${name} must be between ${least} and ${most}`)
  }

  texts(name: string): string[] {
    const texts: string[] = []
    for (;;) {
      const text = this.text(`${name}.${texts.length + 1}`)
      if (text === undefined) return texts
      texts.push(text)
    }
  }

  items(name: string): Query[] {
    const keys = [...this.#form.keys()]
    const items: Query[] = []
    for (;;) {
      const prefix = `${this.#prefix}${name}.${items.length + 1}.`
      if (!keys.some((key) => key.startsWith(prefix))) return items
      items.push(new Query(this.#form, prefix))
    }
  }

  /** Equal for two requests exactly if their parameters are. */
  fingerprint(): string {
    const sorted = new URLSearchParams(this.#form)
    sorted.sort()
    return sorted.toString()
  }
}

export type Xml = string | number | boolean | undefined | Xml[] | { [element: string]: Xml }

export function responseXml(action: string, body: Record<string, Xml>): string {
  return `<${action}Response xmlns="${NAMESPACE}">${xml({ requestId: randomUUID(), ...body })}</${action}Response>`
}

export function errorXml({ code, message }: Ec2Error): string {
  return xml({ Response: { Errors: { Error: { Code: code, Message: message } }, RequestID: randomUUID() } })
}

function xml(value: Xml): string {
  if (Array.isArray(value)) return value.map((item) => xml({ item })).join('')
  if (typeof value !== 'object') return String(value).replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`)
  return Object.entries(value)
    .map(([name, inner]) => (inner === undefined ? '' : `<${name}>${xml(inner)}</${name}>`))
    .join('')
}

/** Applies a request's filters. `valuesOf` gives undefined for a name that the call does not know. */
export function filtered<T>(query: Query, all: T[], valuesOf: (item: T, name: string) => string[] | undefined): T[] {
  return query.items('Filter').reduce((items, filter) => {
    const name = filter.required('Name')
    const patterns = filter.texts('Value').map(wildcard)
    return items.filter((item) => {
      const values = valuesOf(item, name)
      if (!values) throw new Ec2Error('InvalidParameterValue', `The filter '${name}' is invalid`)
      return values.some((value) => patterns.some((pattern) => pattern.test(value)))
    })
  }, all)
}

function wildcard(text: string): RegExp {
  const literal = text.replace(/[.+^${}()|[\]\\]/g, '\\$&')
  return new RegExp(`^${literal.replaceAll('*', '.*').replaceAll('?', '.')}$`)
}

/** A page may be shorter than was asked for, so only `nextToken` tells whether there is more. */
export function paged<T>(query: Query, all: T[], pageSize: number): { page: T[]; nextToken?: string } {
  const start = Number(query.text('NextToken') ?? 0)
  if (!Number.isInteger(start) || start < 0) throw new Ec2Error('InvalidPaginationToken', 'The token is invalid')
  const end = start + Math.min(pageSize, query.text('MaxResults') ? query.integer('MaxResults', 5, 1000) : pageSize)
  return { page: all.slice(start, end), nextToken: end < all.length ? String(end) : undefined }
}
