/** Collections from peers. Zod's own would check every item and keep an issue for each, however many there are. */
import { z } from 'zod'

/** A list that is refused for its length before any item is read, and otherwise at its first bad item. */
export function boundedList<Item extends z.ZodType>(item: Item, most: number, least = 0): z.ZodType<z.output<Item>[]> {
  return z.custom<unknown[]>(Array.isArray, 'expected a list').transform((list, context) => {
    if (list.length > most || list.length < least) return refuse(context, `expected ${least} to ${most} items`, [])
    const items: z.output<Item>[] = []
    for (const [at, value] of list.entries()) {
      const parsed = item.safeParse(value)
      if (!parsed.success) return passOn(context, parsed.error, at)
      items.push(parsed.data)
    }
    return items
  })
}

/** As `boundedList`, for an object's fields. */
export function boundedRecord<T>(
  key: z.ZodType<string>,
  item: z.ZodType<T>,
  most: number,
): z.ZodType<Record<string, T>> {
  const isObject = (value: unknown): boolean => typeof value === 'object' && value !== null && !Array.isArray(value)
  return z.custom<Record<string, unknown>>(isObject, 'expected an object').transform((record, context) => {
    const names = Object.keys(record)
    if (names.length > most) return refuse(context, `expected at most ${most} fields`, [])
    const fields: [string, T][] = []
    for (const name of names) {
      const [named, parsed] = [key.safeParse(name), item.safeParse(record[name])]
      if (!named.success) return passOn(context, named.error, name)
      if (!parsed.success) return passOn(context, parsed.error, name)
      if (name !== '__proto__') fields.push([name, parsed.data])
    }
    return Object.fromEntries(fields)
  })
}

function passOn(context: z.RefinementCtx, { issues: [first] }: z.ZodError, at: string | number): never {
  return refuse(context, first?.message, [at, ...(first?.path ?? [])])
}

function refuse(context: z.RefinementCtx, message: string | undefined, path: PropertyKey[]): never {
  context.addIssue({ code: 'custom', message, path })
  return z.NEVER
}
