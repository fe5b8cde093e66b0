/** The buffers in which bytes wait for the disk. All files share them, which bounds their memory. */
import { CHUNK_BYTES } from '../../protocols/files.ts'
import { Semaphore } from '../base/semaphore.ts'

declare const WebAssembly: { Memory: new (pages: { initial: number }) => { buffer: ArrayBuffer } }

const COUNT = 12
const WASM_PAGE_BYTES = 64 * 1024

const permits = new Semaphore(COUNT)
let spare: Uint8Array[] | undefined

/** It holds one chunk. Waits until there is one to spare. */
export async function borrowBuffer(): Promise<Uint8Array> {
  spare ??= allocate()
  await permits.acquire()
  return spare.pop() as Uint8Array
}

export function returnBuffer(buffer: Uint8Array): void {
  spare?.push(buffer)
  permits.release()
}

/** Only WebAssembly's memory is sure to start at a page, which a write that passes the page cache needs. */
function allocate(): Uint8Array[] {
  const { buffer } = new WebAssembly.Memory({ initial: (COUNT * CHUNK_BYTES) / WASM_PAGE_BYTES })
  return Array.from({ length: COUNT }, (_, at) => new Uint8Array(buffer, at * CHUNK_BYTES, CHUNK_BYTES))
}
