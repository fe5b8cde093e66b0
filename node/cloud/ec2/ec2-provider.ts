/**
 * Rents from EC2. Importing this file loads the SDK. A launch is sent exactly once a call: after a retry by the SDK,
 * a refusal could hide a first attempt that succeeded.
 */

import {
  DescribeInstancesCommand,
  EC2Client,
  type Instance,
  RunInstancesCommand,
  type RunInstancesCommandInput,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2'
import { PricingClient } from '@aws-sdk/client-pricing'
import { InstanceState, type LaunchRequest, type LaunchResult, type SeenInstance } from '../../../protocols/cloud.ts'
import { WorkerId } from '../../../protocols/ids.ts'
import type { Check } from '../../base/check.ts'
import { ActionError, errorMessage } from '../../base/errors.ts'
import { withDeadline } from '../deadline.ts'
import type { CatalogReport, Provider, ProviderOptions } from '../provider.ts'
import { awsCode, explain, isThrottling, launchDeath, launchFailure } from './aws-errors.ts'
import { inspectImage, namedImage, stockImage } from './boot-image.ts'
import { CatalogBuilder, type CatalogSources } from './catalog.ts'
import { readCloudState } from './cloud-state.ts'
import { BILLING_REGION, clientConfig, KEY_TAG, SITE_TAG } from './ec2-client.ts'
import { describeHardware } from './hardware.ts'
import { LaunchPace } from './launch-pace.ts'
import { launchParameters } from './launch-parameters.ts'

const NOT_FOUND = 'InvalidInstanceID.NotFound'
const WOULD_SUCCEED = 'DryRunOperation'
const PAGE_SIZE = 1000
/** The Date header drops the fraction of a second. */
const DATE_STEP_MS = 1000

export class Ec2Provider implements Provider {
  readonly explain = explain
  readonly #options: ProviderOptions
  readonly #sources: CatalogSources
  readonly #launcher: EC2Client
  readonly #pace = new LaunchPace()

  constructor(options: ProviderOptions) {
    const { config, folder } = options
    const pricing = new PricingClient(clientConfig(config, BILLING_REGION))
    const ec2 = new EC2Client({ ...clientConfig(config), maxAttempts: 3 })
    this.#options = options
    this.#sources = { config, folder, ec2, pricing, lastAnswers: new Map() }
    this.#launcher = new EC2Client({ ...clientConfig(config), maxAttempts: 1 })
  }

  catalog(signal: AbortSignal): Promise<CatalogReport> {
    return new CatalogBuilder(this.#sources, signal).build()
  }

  /** For an hour, catalogs take the default types from those that AWS's Free plan includes. */
  assumeFreePlan(): void {
    this.#sources.freePlanUntilMs = Date.now() + 3_600_000
  }

  async launch(request: LaunchRequest, signal: AbortSignal): Promise<LaunchResult> {
    try {
      await this.#pace.turn(signal)
      const command = new RunInstancesCommand(await this.#parameters(request, signal))
      const { Instances } = await withDeadline(signal, (options) => this.#launcher.send(command, options))
      this.#pace.speedUp()
      const id = Instances?.[0]?.InstanceId
      return id ? { result: 'launched', id } : { result: 'unknown', message: 'the reply to a launch named no instance' }
    } catch (error) {
      if (isThrottling(error)) this.#pace.slowDown()
      const failure = launchFailure(error)
      if (failure.result === 'ineligible') this.assumeFreePlan()
      return failure
    }
  }

  async list(signal: AbortSignal): Promise<SeenInstance[]> {
    const Filters = [{ Name: `tag:${SITE_TAG}`, Values: [this.#options.site.id] }]
    const seen: SeenInstance[] = []
    let NextToken: string | undefined
    do {
      const command = new DescribeInstancesCommand({ Filters, MaxResults: PAGE_SIZE, NextToken })
      const answeredMs = watchDate(command)
      const page = await withDeadline(signal, (options) => this.#sources.ec2.send(command, options))
      // If another server's reply were taken for an empty list, live instances would look gone.
      if (!page.Reservations)
        throw new ActionError("the reply to a listing is not EC2's: check cloud.endpoint and any proxy")
      for (const { Instances = [] } of page.Reservations)
        seen.push(...Instances.flatMap((instance) => readInstance(instance, answeredMs())))
      NextToken = page.NextToken
    } while (NextToken)
    return seen
  }

  async terminate(id: string, signal: AbortSignal): Promise<void> {
    const command = new TerminateInstancesCommand({ InstanceIds: [id] })
    // An unknown instance is long gone, or not visible yet, in which case a later listing brings another call.
    await withDeadline(signal, (options) => this.#sources.ec2.send(command, options)).catch(ignore(NOT_FOUND))
  }

  async *check(instances: SeenInstance[], signal: AbortSignal): AsyncGenerator<Check> {
    // These checks load more of the SDK than a node needs.
    const { checkAccount } = await import('./account-checks.ts')
    yield* checkAccount(this, this.#options.config, instances, signal)
  }

  /** Throws what `launch` would have met, and launches nothing. */
  async dryRunLaunch(request: LaunchRequest, signal: AbortSignal): Promise<void> {
    const command = new RunInstancesCommand({ ...(await this.#parameters(request, signal)), DryRun: true })
    await withDeadline(signal, (options) => this.#launcher.send(command, options)).catch(ignore(WOULD_SUCCEED))
  }

  async dryRunTerminate(id: string, signal: AbortSignal): Promise<void> {
    const command = new TerminateInstancesCommand({ InstanceIds: [id], DryRun: true })
    await withDeadline(signal, (options) => this.#sources.ec2.send(command, options)).catch(ignore(WOULD_SUCCEED))
  }

  close(): void {
    for (const client of [this.#launcher, this.#sources.ec2, this.#sources.pricing]) client.destroy()
  }

  /** Needs no catalog: after a restart, a launch may be repeated before there is one. */
  async #parameters(request: LaunchRequest, signal: AbortSignal): Promise<RunInstancesCommandInput> {
    const { site, config, folder } = this.#options
    const { ec2 } = this.#sources
    const state = readCloudState(folder)
    const { arch } = await describeHardware(ec2, request.type, signal)
    const imageId = namedImage(config, state, arch)
    const image = imageId ? await inspectImage(ec2, config, imageId, arch, signal) : stockImage(arch)
    const userData = await this.#options.userData(request).catch((cause: unknown) => {
      throw new ActionError(`cannot write an instance's boot script: ${errorMessage(cause)}`, { cause })
    })
    return launchParameters(request, { site, config, state, image, userData })
  }
}

const ignore = (code: string) => (error: unknown) => {
  if (awsCode(error) !== code) throw error
}

/** Gives the latest time, by EC2's clock, at which the command can have been answered. */
function watchDate(command: DescribeInstancesCommand): () => number {
  let dateMs = Number.NaN
  command.middlewareStack.add(
    (next) => async (call) => {
      const result = await next(call)
      dateMs = Date.parse((result.response as { headers: Record<string, string> }).headers.date ?? '')
      return result
    },
    { step: 'deserialize' },
  )
  return () => (Number.isNaN(dateMs) ? Date.now() : dateMs + DATE_STEP_MS)
}

/** An instance without a key is no worker: `cloud image build` has one of its own. */
function readInstance(
  { InstanceId: id, InstanceType: type, State, StateReason, LaunchTime, Tags }: Instance,
  nowMs: number,
): SeenInstance[] {
  const key = WorkerId.safeParse(Tags?.find(({ Key }) => Key === KEY_TAG)?.Value).data
  if (!key) return []
  const state = InstanceState.safeParse(State?.Name).data
  if (!id || !type || !state || !LaunchTime) throw new ActionError(`EC2's listing of ${id ?? key} is incomplete`)
  const { Code = '', Message = Code } = StateReason ?? {}
  const ageMs = Math.max(0, nowMs - LaunchTime.getTime())
  return [{ id, key, type, state, ageMs, failure: launchDeath(Code, Message) }]
}
