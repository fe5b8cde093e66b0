/** Grid Engine's `-l` lists. Sites define their own resources, so the names here are the built-in and the usual ones. */
import { GRID_ENGINE_GPUS, GRID_ENGINE_MEMORY } from '../../../protocols/batch-script.ts'
import { badValue, namingOption, readCount, type ScriptRequest } from './request.ts'

export function readResource(name: string, value: string | undefined, request: ScriptRequest): void {
  const words = ['-l', value === undefined ? name : `${name}=${value}`]
  namingOption(`-l ${name}`, () => {
    if (name === 'h_rt' || name === 's_rt') {
      const seconds = readTime(value ?? '')
      if (seconds) request.timeSeconds = Math.max(seconds, request.timeSeconds ?? 0)
    } else if (GRID_ENGINE_MEMORY.test(name)) {
      const sizeMiB = readMiB(value ?? '', request)
      if (sizeMiB) request.memory = { sizeMiB: Math.max(sizeMiB, request.memory?.sizeMiB ?? 0), per: 'cpu' }
      request.kept.push({ words, about: 'memory' })
    } else if (GRID_ENGINE_GPUS.test(name) && /^(true|false|\d+)$/i.test(value ?? 'true')) {
      request.gpus = /^\d/.test(value ?? '') ? readCount(value ?? '', 0) : Number(value?.toLowerCase() !== 'false')
      request.kept.push({ words, about: 'gpus' })
    } else {
      request.kept.push({ words })
    }
  })
}

/** Seconds, or undefined for no limit. */
function readTime(text: string): number | undefined {
  if (/^infinity$/i.test(text)) return undefined
  if (/^\d{1,12}(\.\d+)?$/.test(text)) return Number(text)
  if (!/^\d{0,9}:\d{0,9}:\d{0,9}$/.test(text)) {
    throw badValue(text, 'a time to Grid Engine', 'write SECONDS or HOURS:MINUTES:SECONDS')
  }
  return text.split(':').reduce((sum, part) => sum * 60 + Number(part), 0)
}

/** Small letters are powers of 1000, capitals of 1024, and a bare number is bytes. */
function readMiB(text: string, request: ScriptRequest): number | undefined {
  if (/^infinity$/i.test(text)) return undefined
  const [, number, unit = ''] = /^(\d{1,15}(?:\.\d*)?|\.\d+)([kmgt])?$/i.exec(text) ?? []
  if (!number) throw badValue(text, 'a size to Grid Engine', 'write a number with K, M, G or T, as in 4G')
  const power = unit ? 'kmgt'.indexOf(unit.toLowerCase()) + 1 : 0
  const sizeMiB = Math.ceil((Number(number) * (unit === unit.toLowerCase() ? 1000 : 1024) ** power) / 2 ** 20)
  if (!unit && sizeMiB === 1) request.warn(`${text} is in bytes to Grid Engine: add a unit, as in ${text}M`)
  return sizeMiB
}
