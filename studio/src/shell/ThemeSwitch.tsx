import { SunMoon } from "lucide-react";
import { useLayoutEffect, useState } from "react";
import { IconButton } from "../ui/Button";

/** The page follows the system until this is used. */
export function ThemeSwitch() {
  const [theme, setTheme] = useState(() => localStorage.getItem("theme"));
  useLayoutEffect(() => {
    document.documentElement.style.colorScheme = theme ?? "";
  }, [theme]);
  const toggle = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (theme ?? system) === "dark" ? "light" : "dark";
    if (next === system) localStorage.removeItem("theme");
    else localStorage.setItem("theme", next);
    setTheme(next === system ? null : next);
  };
  return <IconButton icon={SunMoon} label="Switch between light and dark" onClick={toggle} />;
}
