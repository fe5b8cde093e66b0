/**
 * A testnet's EC2 stand-in, as a process that outlives the command that starts it.
 * It keeps its port and its secret for as long as its folder exists, since the sites' configs name them.
 */

import { randomUUID } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { freePort } from '../../node/app/setup/free-port.ts'
import { writeJson } from '../../node/base/durable-file.ts'
import { packagePath } from '../../node/base/package-path.ts'
import { endProcess } from '../../node/execution/processes/end-process.ts'
import { isAlive, type ProcessIdentity } from '../../node/execution/processes/process-table.ts'
import { startDetached } from '../detached-process.ts'
import { Machine } from './machine.ts'

const MAIN = packagePath('dist/testnet/ec2/main.js')

/** The stand-in as testnet.json lists it. */
export interface CloudEntry {
  url: string
  pid: number
  secret: string
}

interface StandInRecord {
  port: number
  secret: string
  process?: ProcessIdentity
}

export class DetachedStandIn {
  readonly dir: string
  readonly #record: string

  constructor(dir: string) {
    this.dir = dir
    this.#record = join(dir, 'testnet-ec2.json')
  }

  isEnrolled(): boolean {
    return existsSync(this.#record)
  }

  async enrol(): Promise<void> {
    mkdirSync(this.dir, { mode: 0o700 })
    writeJson(this.#record, { port: await freePort('127.0.0.1', { owner: this.dir }), secret: randomUUID() })
  }

  entry(): CloudEntry {
    const record = this.#read()
    return { url: `http://127.0.0.1:${record.port}`, pid: record.process?.pid ?? 0, secret: record.secret }
  }

  /** Resolves once it serves. One that runs already is left as it is; a new one knows of no earlier instance. */
  async start(): Promise<void> {
    const { process: earlier, ...record } = this.#read()
    if (earlier && isAlive(earlier)) return
    await this.stop()
    await startDetached({
      title: 'the EC2 stand-in',
      main: MAIN,
      dir: this.dir,
      logFile: join(this.dir, 'stand-in.log'),
      remember: (process) => writeJson(this.#record, { ...record, process }),
    })
  }

  /** Ends the stand-in and its instances, also those that a killed one left behind. */
  async stop(): Promise<void> {
    if (!this.isEnrolled()) return
    const running = this.#read().process
    if (running) await endProcess(running)
    const instances = readdirSync(this.dir).filter((name) => name.startsWith('i-'))
    await Promise.all(instances.map((id) => new Machine(join(this.dir, id)).powerOff()))
  }

  #read(): StandInRecord {
    return JSON.parse(readFileSync(this.#record, 'utf8'))
  }
}
