/** The framing between a node and its local worker: one JSON value on each line. */
import type { Socket } from 'node:net'

export function encodeLines(messages: readonly unknown[]): string {
  return messages.map((message) => `${JSON.stringify(message)}\n`).join('')
}

/** Calls `onLine` for each whole line, until the socket is destroyed. A line that the sender's death cut is dropped. */
export function readLines(socket: Socket, onLine: (line: string) => void): void {
  let partial = ''
  socket.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = chunk.split('\n')
    lines[0] = partial + lines[0]
    partial = lines.pop() ?? ''
    for (const line of lines) if (!socket.destroyed) onLine(line)
  })
}
