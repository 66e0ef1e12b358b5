UPDATE stocktake SET sheet = sheet || E'\nnuts; 300';
