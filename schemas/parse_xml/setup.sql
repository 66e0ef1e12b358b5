CREATE TABLE invoice (id int PRIMARY KEY, body text);
INSERT INTO invoice VALUES (1, '<?xml version="1.0"?>
<invoice>
  <line unit="kg"><goods>Flour</goods></line>
  <line unit="box"><goods>Salt &amp; pepper</goods></line>
</invoice>');
