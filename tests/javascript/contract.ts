/** Compiles only while the client's types agree with the OpenAPI document. `make lint` checks it. */

import type { Client, Decision, RankedDecision, Receipt, Target, Visit } from "polyarm";
import type { paths } from "./openapi.js";

type Json<Message> = Message extends { content: { "application/json": infer Body } } ? Body : never;
type Body<Path extends keyof paths> = paths[Path] extends { post: { requestBody?: infer Message } }
  ? Json<Message>
  : never;
type Reply<Path extends keyof paths> = paths[Path] extends { post: { responses: { 200: infer Message } } }
  ? Json<Message>
  : never;

/** What JSON keeps of a type. */
type AsJson<T> = T extends undefined
  ? never
  : T extends object
    ? { -readonly [K in keyof T]: AsJson<T[K]> }
    : T;
type Fields<T> = T extends unknown ? keyof T : never;
type Fits<From, To> = [From] extends [To] ? true : false;
/** Each value of one is a value of the other, and neither has a field that the other lacks. */
type Agrees<From, To> = [From, Fields<From>, Fields<To>] extends [To, Fields<To>, Fields<From>]
  ? true
  : false;
type Check<Result extends true> = Result;

type Argument<Call extends keyof Client, Place extends number> = Parameters<Client[Call]>[Place];
type RankBody = Visit & { count: Argument<"rank", 1> };
type RewardBody = Target & { reward: Argument<"reward", 1> };
type AliasBody = { key: Argument<"alias", 0>; as: Argument<"alias", 1> };

export type Checks = [
  Check<Agrees<AsJson<Visit>, Body<"/experiments/{id}/select">>>,
  Check<Agrees<AsJson<RankBody>, Body<"/experiments/{id}/rank">>>,
  Check<Agrees<AsJson<RewardBody>, Body<"/experiments/{id}/reward">>>,
  Check<Agrees<AliasBody, Body<"/alias">>>,
  Check<Agrees<Reply<"/experiments/{id}/select">, Decision>>,
  Check<Agrees<Reply<"/experiments/{id}/rank">["decisions"][number], RankedDecision>>,
  Check<Agrees<Reply<"/experiments/{id}/reward">, Receipt>>,
  Check<Fits<Reply<"/alias">["decisions"], Awaited<ReturnType<Client["alias"]>>>>,
];
