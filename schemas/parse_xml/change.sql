UPDATE invoice SET body = replace(body, 'Flour', 'Rye flour');
