import { createContext, useContext } from "react";
import type { Problem } from "../api/types";
import { type Place, startsWith } from "../json/value";

export const ProblemsContext = createContext<readonly Problem[]>([]);

export const isError = (problem: Problem): boolean => problem.severity === "error";

/** The problems at `place`, and unless `exactly`, those inside it. */
export function problemsAt(all: readonly Problem[], place: Place | null, exactly = false): Problem[] {
  return all.filter(
    (problem) =>
      place &&
      problem.place &&
      startsWith(problem.place, place) &&
      (!exactly || problem.place.length === place.length),
  );
}

export function useProblems(place: Place | null, exactly = false): Problem[] {
  return problemsAt(useContext(ProblemsContext), place, exactly);
}
