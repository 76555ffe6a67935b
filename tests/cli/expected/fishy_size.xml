<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>fishy_size</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>FishyValue</kind>
    <what>Argument 'size' of function malloc has a fishy (possibly negative) value: -24</what>
    <stack>
      <frame><obj>fishy_size</obj><fn>main</fn><file>fishy_size.c</file><line>11</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>FishyValue</kind>
    <what>Argument 'size' of function calloc has a fishy (possibly negative) value: -24</what>
    <stack>
      <frame><obj>fishy_size</obj><fn>main</fn><file>fishy_size.c</file><line>12</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>FishyValue</kind>
    <what>Argument 'size' of function realloc has a fishy (possibly negative) value: -24</what>
    <stack>
      <frame><obj>fishy_size</obj><fn>main</fn><file>fishy_size.c</file><line>13</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
