import { useEffect, useState } from "react";
import { asRefusal, call, type Refusal } from "./client";
import type { Routes } from "./types";

export interface Answer<Data> {
  /** The last answer stays while the next is awaited, so that the page does not flicker. */
  data?: Data;
  refusal?: Refusal;
  pending: boolean;
}

interface Timing {
  /** Waits this many milliseconds for the question to stop changing. */
  delay?: number;
  /** Asks again this many milliseconds after each answer. */
  every?: number;
}

/** The server's answer to `body`, asked again whenever that changes. Null asks nothing. */
export function useAnswer<Route extends keyof Routes>(
  route: Route,
  body: Routes[Route][0] | null,
  { delay = 0, every }: Timing = {},
): Answer<Routes[Route][1]> {
  const question = body && JSON.stringify(body);
  const [last, setLast] = useState<{ question?: string; data?: Routes[Route][1]; refusal?: Refusal }>({});

  useEffect(() => {
    if (question === null) return;
    const abort = new AbortController();
    const ask = async () => {
      const outcome = await call(route, JSON.parse(question), abort.signal).then(
        (data) => ({ data }),
        (error) => ({ refusal: asRefusal(error) }),
      );
      if (abort.signal.aborted) return;
      setLast({ question, ...outcome });
      if (every) timer = setTimeout(ask, every);
    };
    let timer = setTimeout(ask, delay);
    return () => {
      clearTimeout(timer);
      abort.abort();
    };
  }, [route, question, delay, every]);

  if (question === null) return { pending: false };
  return { data: last.data, refusal: last.refusal, pending: last.question !== question };
}
